name: E-REDES
header: [Contador, Data, Hora, "Consumo registado, Ativa (kW)", Estado]
columns:
  meter_id: Contador
  date: Data
  time: Hora
  kwh: Consumo registado, Ativa (kW)
  estimated: Estado
stamps: end
