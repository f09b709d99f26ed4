name: Fluvius
header: [From (date), From (time), Until (date), Until (time), EAN code, Meter, Meter type, Register,
  Volume, Unit, Validation status, Description]
columns:
  meter_id: EAN code
  date: From (date)
  time: From (time)
  end: Until (time)
  direction: Register
  kwh: Volume
  unit: Unit
  estimated: Validation status
ignore: [Until (date), Meter, Meter type, Description]
qualities: {No consumption: actual}
dates: day-first
