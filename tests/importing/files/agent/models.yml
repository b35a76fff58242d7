providers:
  ref:
    baseUrl: http://127.0.0.1:9
    api: anthropic-messages
    auth: apiKey
    apiKey: q7Zp4LmX92vbTk
    models:
      - id: claude-sonnet-4-5
        name: Sonnet
        contextWindow: 200000
        maxTokens: 8192
        input: [text, image]
        cost: {input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75}
