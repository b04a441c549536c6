# The course's grid for crossval: four descriptors, all 14 distances and five values of k.
features: [good, esf, vfh, grsd]
distance: [euclidean, manhattan, chiSquared, pearson, neyman, canberra, KL, symmetricKL, motyka,
           cosine, dice, bhattacharyya, gower, sorensen]
k: [1, 3, 5, 7, 9]
