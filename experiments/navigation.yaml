# Robots drive through buildings: by laser, by camera, and by learning from their own errors.
procedure: navigation
scene: building
agent: [laser, camera, learning]
teacher: operator
orderings: 6
