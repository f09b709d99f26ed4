name: AGL
header: [AccountNumber, NMI, DeviceNumber, DeviceType, RegisterCode, RateTypeDescription, StartDate,
  EndDate, ProfileReadValue, RegisterReadValue, QualityFlag]
columns:
  meter_id: NMI
  timestamp: StartDate
  end: EndDate
  channel: RegisterCode  # the device and its NEM12 suffix, as in 17#E1
  kwh: ProfileReadValue
  estimated: QualityFlag
ignore: [AccountNumber, DeviceNumber, DeviceType, RateTypeDescription, RegisterReadValue]
dates: day-first
