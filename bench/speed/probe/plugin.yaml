name: probe
version: 0.1.0
description: The benchmark's instruments.
