# The course's experiment on --data such as Washington's images, with a last quiz on unseen objects.
agent: default-deep
split: instance
