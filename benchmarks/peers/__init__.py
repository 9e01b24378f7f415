"""What users would pick instead, and freqjax, each scored as it trains."""
