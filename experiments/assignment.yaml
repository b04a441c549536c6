# The course's whole study: cross-validation, then orderings and thresholds for the best of each kind.
procedure: assignment
features: [good, esf, vfh, grsd,
           "mobileNetV2:pooling=avg", "mobileNetV2:pooling=max", "mobileNetV2:pooling=app",
           "vgg16_fc1:pooling=avg", "vgg16_fc1:pooling=max", "vgg16_fc1:pooling=app"]
distance: [euclidean, manhattan, chiSquared, pearson, neyman, canberra, KL, symmetricKL, motyka,
           cosine, dice, bhattacharyya, gower, sorensen]
k: [1, 3, 5, 7, 9]
threshold: [0.7, 0.8, 0.9]
orderings: 10
