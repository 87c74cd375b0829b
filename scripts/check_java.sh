#!/bin/sh
# Fails in one sentence, before the long install, unless there is a Java that the locked PySpark runs on.
fix="install Java 17 or 21 (apt install openjdk-17-jre-headless, or brew install openjdk@17) or point JAVA_HOME at one."
major=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | sed -n 's/.* version "\(1\.\)\{0,1\}\([0-9][0-9]*\).*/\2/p')
if [ -z "$major" ]; then
    echo "Spark needs Java, and none was found: $fix" >&2
    exit 2
elif [ "$major" -lt 17 ]; then
    echo "Spark 4 does not run on Java $major: $fix" >&2
    exit 2
fi
