from fairrelease.cli import main

main()
