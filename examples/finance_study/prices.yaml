scripted-analyst: {input: 2.00, output: 10.00}
scripted-judge: {input: 1.00, output: 4.00}
