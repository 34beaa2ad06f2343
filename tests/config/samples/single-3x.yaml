# The layout of Redisson 3, with the credentials in the server section.
---
singleServerConfig:
  address: "redis://127.0.0.1:${PORT}"
  password: "hunter2 #1"
  database: 3
  clientName: null
  timeout: 10000
  connectTimeout: 10000
  retryAttempts: 3
  connectionMinimumIdleSize: 1
  connectionPoolSize: 4
  sslEnableEndpointIdentification: true
  nameMapper: !<org.redisson.config.DefaultNameMapper> {}
threads: 2
nettyThreads: 2
codec: !<org.redisson.codec.Kryo5Codec> {}
transportMode: "NIO"
lockWatchdogTimeout: 70000
