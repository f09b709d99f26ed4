name: SDG&E
header: [Meter Number, Date, Start Time, Duration, Consumption, Generation, Net]
columns:
  meter_id: Meter Number
  date: Date
  time: Start Time
  duration: Duration
  kwh: Consumption
  export_kwh: Generation
ignore: [Net]
dates: month-first
