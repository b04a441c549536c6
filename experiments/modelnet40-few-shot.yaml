# Few-shot class-incremental ModelNet40 (Chowdhury and others, 2022). It needs --data, with sessions/.
teacher: {name: benchmark, protocol: modelnet40-few-shot}
agent: [default, slda, "fecam:shrinkage=100", ranpac]
features: pairs+esf:samples=6000+size+color+pattern+upright  # the default's cues, with more samples
orderings: 1
