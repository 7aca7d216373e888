scripted-analyst: {input: 2.00, output: 10.00}
