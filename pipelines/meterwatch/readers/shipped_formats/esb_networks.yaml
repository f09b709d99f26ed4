name: ESB Networks
header: [MPRN, Meter Serial Number, Read Value, Read Type, Read Date and End Time]
columns:
  meter_id: MPRN
  end: Read Date and End Time
  direction: Read Type  # with the unit, as in Active Import Interval (kW)
  kwh: Read Value
ignore: [Meter Serial Number]
dates: day-first
