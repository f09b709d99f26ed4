name: Shelly EM
header: [Date/time UTC, Active energy Wh (A), Returned energy Wh (A)]
columns: {timestamp: Date/time UTC, kwh: Active energy Wh (A), export_kwh: Returned energy Wh (A)}
