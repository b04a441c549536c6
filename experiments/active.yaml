# In clutter: one view, more looks when unsure, and three controls for where and when to look.
scene: clutter
agent: [default, {name: active, choice: [unsure, anywhere, random, always]}]
orderings: 3
