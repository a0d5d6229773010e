"""The experiments of van Breugel et al. (2021), and the baselines that they compare with."""
