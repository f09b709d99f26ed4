name: DISCOM load survey
header: [Meter No, Date Time, MF, Import kWh, Import kVAh]
columns: {meter_id: Meter No, timestamp: Date Time, multiplier: MF, kwh: Import kWh}
ignore: [Import kVAh]
dates: day-first
