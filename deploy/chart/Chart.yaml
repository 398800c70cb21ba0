apiVersion: v2
name: cart-replica
description: A few pods that read the topic, and followers that autoscale and take the reads
type: application
version: 0.2.0
appVersion: 0.2.0
