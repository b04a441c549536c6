# A detector learns to spot mugs from ten examples, and from the false alarms that an operator flags.
procedure: cascade
scene: "clutter:others=6,instances=20"
agent: cascade
teacher: "operator:target=mug,positives=10"
orderings: 10
