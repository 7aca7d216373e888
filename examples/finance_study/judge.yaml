endpoint: http://127.0.0.1:8321/v1
model: scripted-judge
