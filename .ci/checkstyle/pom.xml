<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>redisson-locks</groupId>
  <artifactId>checkstyle</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <description>Runs Checkstyle on every Java file in the repository</description>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <build>
    <directory>../../target/ci/checkstyle</directory>
    <plugins>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <configLocation>rules.xml</configLocation>
          <sourceDirectories>
            <sourceDirectory>../../docs</sourceDirectory>
            <sourceDirectory>../../tests</sourceDirectory>
          </sourceDirectories>
          <excludes>**/target/**</excludes>
          <consoleOutput>true</consoleOutput>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
