# One, two and three robots look at the same object in clutter, and agree on one answer.
procedure: team
scene: clutter
robots: [1, 2, 3]
orderings: 3
