replicatedServersConfig:
  nodeAddresses:
    - "redis://127.0.0.1:${THIRD_PORT}"
    - "redis://127.0.0.1:${PORT}"
    - "redis://127.0.0.1:${SECOND_PORT}"
  scanInterval: 200
  timeout: 10000
  readMode: MASTER
  masterConnectionMinimumIdleSize: 1
nettyThreads: 2
