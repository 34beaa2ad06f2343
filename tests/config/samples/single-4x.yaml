# The layout of Redisson 4, with the credentials at the top level.
password: 'hunter2 #1'
tcpKeepAlive: true
lockWatchdogTimeout: ${LOCKS_TEST_UNSET:-70000}
threads: &few 2
nettyThreads: *few
codec: !!org.redisson.client.codec.StringCodec {}
singleServerConfig:
  address: valkey://127.0.0.1:${PORT}
  database: 3
  timeout: 10_000
  connectionMinimumIdleSize: 1
  retryDelay: !<org.redisson.config.EqualJitterDelay> {baseDelay: PT1S, maxDelay: PT2S}
