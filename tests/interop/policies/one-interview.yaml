version: "1"
tools:
  interview:
    rate_limit: { max: 1, window: 1h }
