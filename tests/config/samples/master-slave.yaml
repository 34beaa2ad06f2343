masterSlaveServersConfig:
  masterAddress: "redis://127.0.0.1:${PORT}"
  slaveAddresses:
  - "redis://127.0.0.1:${SECOND_PORT}"
  timeout: 10000
  readMode: MASTER
  masterConnectionMinimumIdleSize: 1
nettyThreads: 2
