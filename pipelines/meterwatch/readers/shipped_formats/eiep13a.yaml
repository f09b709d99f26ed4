name: EIEP13A
header_row: 0
starts_with: HDR,ICPCONS
header: [Record type, Authorisation code, ICP, Response code, NZDT adjustment, Meter serial,
  Flow direction, Register content, Period of availability, Start, End, Read status, Active kWh,
  Reactive kVArh]
rows: {Record type: DET}
columns:
  meter_id: ICP
  timestamp: Start
  end: End
  zone: NZDT adjustment
  direction: Flow direction
  channel: [Meter serial, Register content, Period of availability]
  estimated: Read status
  kwh: Active kWh
ignore: [Authorisation code, Response code, Reactive kVArh]
directions: {X: import, I: export}  # extraction from the network, and injection into it
qualities: {RD: actual, ES: estimated}
dates: day-first
