server:
  port: 8080
spring:
  application:
    name: orders
  redis:
    redisson:
      config: |
        singleServerConfig:
          address: "redis://127.0.0.1:${PORT}"
          password: "hunter2 #1"
          database: 3
          timeout: 10000
          connectionMinimumIdleSize: 1
        lockWatchdogTimeout: 70000
        nettyThreads: 2
