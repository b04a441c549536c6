# Fruit and vegetables. Lengths are in centimetres; built_in.py explains the keys.
apple:
  roughness: 0.38
  stretch: false
  upright: 0.75
  vary: {r: [3.4, 4.4], h: [1.7, 2.15], foot: [0.5, 0.8], stalk: [0.3, 1.8], leaf: [0, 0.8]}
  colors: {a: red|wine|wine|lime|gold, b: red|wine|gold|lime}
  parts:
    - lathe: 0 r*.2, r*.15 r*.12, r*.35 -r*.06, r*foot r*.12, r*1.05 r*h*.5, r r*h*.85, r*.5 r*h*1.03, r*.18 r*h*.93, 0 r*h*.82
      lobes: 5
      depth: 0.012
      lumpy: 0.035
      paint: plain|plain|blush|grain a b
    - {sweep: "0 0 r*h*.8 .13, .1 0 r*h .12, .5 0 r*h*.92+stalk .17", paint: brown}
    - {ball: 1.5 .7 .06, turn: 10 -20 0, at: 1.7 0 r*h+.5, when: leaf>.7, paint: green}

peach:
  roughness: 0.85
  stretch: false
  upright: 0.6
  vary: {r: [3, 3.9], h: [1.7, 2.0], leaf: [0, 0.8], cleft: [0.03, 0.06]}
  colors: {a: orange|gold|tan, b: red|wine}
  parts:
    - lathe: 0 0, r*.15 r*.04, r*.7 r*.15, r*1.06 r*h*.5, r*.88 r*h*.88, r*.35 r*h*1.03, 0 r*h*.9
      lobes: 2
      depth: cleft
      lumpy: 0.025
      paint: blush a b
    - {ball: 2 .6 .06, turn: 15 -12 90, at: 0 1.8 r*h+.2, when: leaf>.7, paint: green}

tomato:
  roughness: 0.3
  upright: 0.8
  vary: {r: [2.4, 4.1], h: [1.4, 1.9], ribs: [0.005, 0.04], sepal: [0.2, 1.6]}
  colors: {a: red, b: red|orange}
  parts:
    - lathe: 0 r*.05, r*.6 -r*.03, r*1.05 r*h*.4, r*.98 r*h*.8, r*.5 r*h*1.04, 0 r*h*.92
      lobes: 6
      depth: ribs
      lumpy: 0.025
      paint: plain|blush a b
    - {sweep: "0 0 r*h*.95 .25 .05, sepal*.5 0 r*h*1.03 .3 .05, sepal*1.2 0 r*h*1.06 .03 .03", copies: 5, turn: 0 0 72*i, paint: green}
    - {sweep: "0 0 r*h*.9 .2, .2 0 r*h+.7 .17", paint: green}

orange:
  stretch: false
  upright: 0.4
  vary: {r: [3.3, 4.4], h: [0.9, 1.02]}
  colors: {b: orange|yellow}
  parts:
    - {ball: r r r*h, lumpy: 0.02, paint: plain|speckle|blush orange b}
    - {ball: .35 .35 .15, at: 0 0 r*h, paint: green}

lemon:
  upright: 0
  vary: {r: [2.6, 3.4], h: [7.5, 10], nub: [0.5, 0.9]}
  colors: {b: yellow|yellow|lime}
  parts:
    - lathe: 0 0, nub*.7 .1, nub*.9 h*.07, r*.85 h*.2, r*1.05 h*.5, r*.85 h*.77, nub h*.9, nub*.7 h*.99, 0 h
      lumpy: 0.03
      paint: plain|speckle|blush yellow b

pear:
  upright: 0.5
  vary: {r: [3, 3.9], h: [8.5, 11.5], neck: [0.42, 0.6], stalk: [1.5, 3]}
  colors: {a: lime|lime|gold|tan|wine, b: yellow|red|brown}
  parts:
    - lathe: 0 .4, r*.5 -.1, r*1.05 h*.18, r h*.42, r*neck*1.1 h*.65, r*neck*.9 h*.92, r*.2 h, 0 h
      lumpy: 0.04
      paint: speckle|speckle|blush a b
    - {sweep: "0 0 h-.5 .15, .1 0 h+stalk*.5 .13, .8 0 h+stalk .18", paint: brown}

banana:
  roughness: 0.6
  upright: 0.5
  vary: {l: [7.5, 10.5], r: [1.6, 2.1], bend: [2.5, 5.5]}
  colors: {b: brown|lime}
  parts:
    - sweep: -l bend 0 .4, -l*.88 bend*.62 0 r*.85, -l*.45 0 0 r, l*.3 -.2 0 r, l*.75 bend*.45 0 r*.9, l*.9 bend*.85 0 .5, l bend*1.3 0 .5
      square: 0.25
      paint: plain|speckle|grain|blush yellow b
    - {ball: .45, at: -l bend 0, paint: brown}
    - {ball: .55, at: l bend*1.3 0, paint: brown}

bell_pepper:
  roughness: 0.3
  upright: 0.6
  vary: {r: [3.4, 4.8], h: [7, 11], foot: [0.7, 0.95], ribs: [3, 4.4]}
  colors: {a: red|yellow|green|orange}
  parts:
    - lathe: 0 h*.1, r*.3 h*.03, r*foot*.7 -h*.04, r*foot h*.15, r*1.03 h*.7, r*.9 h, r*.4 h*1.02, 0 h*.85
      lobes: ribs
      depth: 0.1
      lumpy: 0.05
      paint: a
    - {sweep: "0 0 h*.85 1.1, 0 0 h .45, .3 0 h+1.5 .4, 1.3 0 h+2.2 .5", paint: green}

potato:
  roughness: 0.85
  upright: 0
  vary: {l: [3.8, 6], w: [2.8, 3.6], h: [2.2, 3]}
  colors: {a: tan|tan|wood|wine}
  parts:
    - {ball: l w h, lumpy: 0.14, paint: speckle a brown}

carrot:
  roughness: 0.7
  upright: 0.5
  vary: {l: [14, 21], r: [1.3, 2], bend: [-1.2, 1.2], tops: [1.5, 6]}
  parts:
    - sweep: 0 0 0 r*.4, .3 0 0 r, l*.3 bend*.3 0 r*.92, l*.7 bend*.2 0 r*.62, l*.97 -bend*.6 0 r*.3, l -bend*.7 0 .05
      paint: speckle orange tan
    - {sweep: ".2 0 0 .22, -tops*.5 0 0 .18, -tops 0 0 .26", copies: 4, turn: 0 5*i-7 16*i-24, paint: green}

mushroom:
  roughness: 0.85
  upright: 0.5
  vary: {r: [1.9, 3.2], dome: [0.6, 0.95], stem: [0.33, 0.45], h: [2, 3.8]}
  colors: {a: white|tan|brown}
  parts:
    - {lathe: "0 0, r*stem*1.2 0, r*stem*1.2 .3, r*stem h*.5, r*stem h+.5", paint: white}
    - {lathe: "r*.3 h+.3, r*.9 h-.3, r*1.1 h+.2, r*.8 h+r*dome*.8, r*.3 h+r*dome, 0 h+r*dome", lumpy: 0.04, paint: speckle|blush a tan}
