"""The settings that only oh-my-pi has, as of its release 18.2.3, old spellings included."""

GROUPS = frozenset(
    """advisor ask astEdit astGrep async auth autolearn bash bashInterceptor branchSummary browser
    checkpoint codexResets collab commands commit completion composer computer debug dev display
    edit error eval exa extensionHandlers features fetch find gc generate_image git github glob goal
    grep images inspect_image irc isolation launch live loop lsp magicKeywords marketplace mcp
    mnemopi mnemosyne modelTags paste plan power prewalk provider python read recap search searxng
    secrets security share sharpshooter shellMinimizer skills snapcompact speech speechgen spelling
    startup statusLine stt tasks terminal theme thinkingBudgets tier title todo tts ttsr tui update
    vault web_search workspace worktree""".split()  # noqa: SIM905
)
"""Passed over whole, but only as groups: `tasks: Fix it` is a misspelling."""

_WITHIN = {
    "": """autoResume autocompleteMaxVisible collapseChangelog colorBlindMode cycleOrder
        disabledExtensions disabledProviders doubleEscapeAction emojiAutocomplete enabledModels
        enabledProviders extendedContext extensions externalThinking fastModeScope followUpMode
        hideThinkingBlock includeModelInPrompt includeWorkspaceTree inlineToolDescriptors
        interruptMode lastChangelogVersion minP modelProviderOrder modelRoleStorage omitThinking
        personality presencePenalty proseOnlyThinking queueMode readHashLines readLineNumbers
        repetitionPenalty serviceTier serviceTierAdvisor serviceTierSubagent setupVersion shellPath
        showHardwareCursor skillful steeringMode symbolPreset temperature textVerbosity theme topK
        topP treeFilterMode""",
    "compaction": """asyncEnabled autoContinue dropUseless experimentalContextManagement
        handoffSaveToDisk idleEnabled idleThresholdTokens idleTimeoutSeconds midTurnEnabled
        remoteEnabled remoteEndpoint remoteStreamingV2Enabled reserveTokens supersedeReads
        thresholdPercent thresholdTokens v2RetainedMessageBudget""",
    "hindsight": "mentalModelAutoSeed mentalModelMaxRenderChars mentalModelsEnabled",
    "memories": """fallbackTokenLimit maxRawMemoriesForGlobal maxRolloutAgeDays
        maxRolloutsPerStartup minRolloutIdleHours phase2HeartbeatSeconds phase2LeaseSeconds
        phase2RetryDelaySeconds rolloutPayloadPercent stage1Concurrency stage1LeaseSeconds
        stage1RetryDelaySeconds threadScanLimit""",
    "model": "loopGuard toolCallLoopGuard",
    "modelRoles": "advisor commit designer plan task tiny vision",
    "providers": """antigravityEndpoint autoThinkingMaxEffort autoThinkingModel cacheRetention fetch
        fireworksTier image imageOrder kimiApiFormat maxInFlightRequests memoryModel
        openaiWebsockets openrouterVariant parallelFetch streamFirstEventTimeoutSeconds
        streamIdleTimeoutSeconds tinyModel tinyModelDevice tinyModelDtype tts unexpectedStopModel
        webSearch webSearchExclude webSearchGeminiModel webSearchOrder webSearchTimeoutSeconds""",
    "providers.anthropic": "serverSideFallback",
    "retry": """fallbackRevertPolicy maxDelayMs usageAwareFallback usageReservePct
        usageReservePolicy waitForUsageReset""",
    "task": """agentAdvisor agentIdleTtlMs agentModelOverrides agentPrewalk
        agentServiceTierOverrides batch disabledAgents eager enableEffort enableLsp isolation
        maxConcurrency maxEffort maxRecursionDepth maxRuntimeMs prewalk showResolvedModelBadge
        softRequestBudget softRequestBudgetNotice""",
    "tools": """abortOnFabricatedResult approval approvalMode artifactHeadBytes
        artifactSpillThreshold artifactTailBytes artifactTailLines discoveryMode essentialOverride
        format intentTracing maxTimeout outputMaxColumns speculativeExecution xdev xdevDocs
        xdevInlineDevices""",
}
KEYS = tuple(
    (*filter(None, group.split(".")), key)
    for group, keys in _WITHIN.items()
    for key in keys.split()
)

OF_A_PROVIDER = """authHeader compat disableStrictTools discovery guardrailIdentifier guardrailTrace
    guardrailVersion headers remoteCompaction requestMetadata transport""".split()  # noqa: SIM905
OF_A_MODEL = """compactionModel compat headers imageInputDecoder name omitMaxOutputTokens
    preferWebsockets premiumMultiplier reasoning remoteCompaction supportsTools thinking
    tokenizer""".split()  # noqa: SIM905
