password: "hunter2 #1"
clusterServersConfig:
  nodeAddresses: ["redis://127.0.0.1:${PORT}"]
  scanInterval: 1000
  timeout: 10000
  readMode: MASTER
  masterConnectionMinimumIdleSize: 1
nettyThreads: 2
