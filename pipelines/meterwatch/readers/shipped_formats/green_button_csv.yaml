name: Green Button CSV
header: [Energy consumption time period, Usage(Real energy in kilowatt-hours), Events occurred]
columns:
  timestamp: Energy consumption time period
  kwh: Usage(Real energy in kilowatt-hours)
  notes: Events occurred
