# Adult: 1994 US census records, donated to the UCI repository by Ronny Kohavi and Barry Becker.
name: adult
source:
  uri: adult/adult.*  # adult.data and adult.test, which have no header
  names: [age, workclass, fnlwgt, education, education-num, marital-status, occupation,
          relationship, race, sex, capital-gain, capital-loss, hours-per-week, native-country, income]
destination: releases
protected: [sex]
target: income
favourable: ">50K"
definitions: [ftu, dp, cf]
explanatory: [education, education-num, occupation, workclass, hours-per-week]
columns:
  income: {map: {">50K.": ">50K", "<=50K.": "<=50K"}}  # adult.test ends its labels in a dot
