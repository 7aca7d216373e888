scripted: {input: 1.50, cached_input: 0.50, output: 6.00}
