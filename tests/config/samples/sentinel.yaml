sentinelServersConfig:
  masterName: locks
  sentinelAddresses:
    - "redis://127.0.0.1:${PORT}"
  password: "hunter2 #1"
  sentinelPassword: ${SENTINEL_PASSWORD}
  database: 3
  timeout: 10000
  readMode: MASTER
  masterConnectionMinimumIdleSize: 1
  loadBalancer: !<org.redisson.connection.balancer.RoundRobinLoadBalancer> {}
nettyThreads: 2
