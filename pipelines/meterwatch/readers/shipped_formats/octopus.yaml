name: Octopus Energy
header: [Consumption (kwh), Estimated Cost Inc. Tax (p), Standing Charge Inc. Tax (p), Start, End]
columns: {timestamp: Start, end: End, kwh: Consumption (kwh)}
ignore: [Estimated Cost Inc. Tax (p), Standing Charge Inc. Tax (p)]
