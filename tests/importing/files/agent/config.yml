startup:
  checkUpdate: false
marketplace:
  autoUpdate: "off"
dev:
  autoqa: false
mcp:
  enableProjectConfig: false
disabledProviders:
  - abliteration
compaction:
  methodOrder:
    - handoff
    - soft
  keepRecentTokens: 12000
  thresholdPercent: 70
theme:
  dark: titanium
defaultThinkingLevel: xhigh
modelRoles:
  default: ref/claude-sonnet-4-5:high
  smol: google/gemini-2.5-flash
  plan: ref/claude-sonnet-4-5
retry:
  maxRetries: 4
memory:
  backend: local
hindsight:
  mentalModelsEnabled: false
task:
  maxConcurrency: 4
tools:
  approvalMode: yolo
contextPromotion:
  enabled: true