views: 0
