# Cans, boxes and other packages. Lengths are in centimetres; built_in.py explains the keys.
soda_can:
  upright: 0.75
  stretch: false
  vary: {r: [3, 3.5], h: [11, 13.8]}
  colors: {a: bright|red|steel|white|gold|green|blue, b: any|steel|white}
  parts:
    - {lathe: "r*.78 0, r .9, r h-1.6, r*.82 h-.3", smooth: 0, paint: print a b}
    - {lathe: "r*.82 h-.3, r*.85 h, r*.78 h, r*.76 h-.45, 0 h-.4", smooth: 0, paint: steel}
    - {lathe: "0 .8, r*.6 .5, r*.78 0", paint: steel}
    - {ball: 1.1 .6 .08, at: -.5 0 h-.25, paint: white}
    - {ball: .7 .8 .05, at: 1.2 0 h-.4, paint: black}

food_can:
  upright: 0.75
  vary: {r: [3.3, 4.8], h: [5, 12.5], ring: [0, 1]}
  colors: {a: red|white|any|any}
  parts:
    - {lathe: "r .3, r h-.3", paint: print a b}
    - lathe: r h/2-.35, r+.12 h/2-.3, r+.12 h/2, r-.12 h/2, r-.15 h/2-.35, r*.7 h/2-.35, r*.62 h/2-.2, r*.54 h/2-.35, 0 h/2-.35
      smooth: 0
      copies: 2
      turn: 180*i 0 0
      at: 0 0 h/2
      paint: steel
    - {lathe: ".7 0, .9 .15, 1.1 0", at: r*.45 0 h-.25, when: ring>.5, paint: white}

cereal_box:
  upright: 0.7
  vary: {w: [15, 22], d: [4.5, 7.5], h: [22, 31]}
  colors: {a: bright|bright|red|yellow|brown|white}
  parts:
    - {box: w d h, paint: print a b}
    - {box: w-.2 d*.55 .1, at: 0 d*.2 h, turn: 2 0 0, paint: b}

tissue_box:
  roughness: 0.7
  upright: 0.85
  vary: {w: [11.5, 23], d: [11, 12.5], h: [6, 12], tuft: [3, 7]}
  colors: {a: pastel|pastel|any}
  parts:
    - {box: w d h, paint: dots|blush|stripes|print a b}
    - {ball: w*.33 2.2 .06, at: 0 0 h, paint: black}
    - {lathe: "w*.14 h, w*.18 h+tuft*.5, w*.3 h+tuft", oval: 0.3, lobes: 5, depth: 0.25, lumpy: 0.12, paint: white}

jar:
  vary: {r: [3.2, 5], h: [8, 16], mouth: [0.68, 0.95], lid: [1.1, 1.9]}
  colors: {a: red|wine|brown|tan|gold|white|glass|green, b: white|any, c: any|gold|steel}
  parts:
    - {lathe: "0 0, r*.85 0, r .2, r 1.5, r h*.72, r h*.82, r*mouth h*.9, r*mouth h", paint: label a b}
    - {lathe: "r*mouth h-lid*.6, r*mouth+.25 h-lid*.6, r*mouth+.25 h+lid*.3, r*mouth h+lid*.4, 0 h+lid*.4", smooth: 0, paint: c}

milk_carton:
  vary: {w: [3.4, 4.8], h: [12, 20], gable: [2.4, 3.6], cap: [0, 1]}
  colors: {a: white|white|any, b: bright}
  parts:
    - {box: 2*w 2*w h, paint: print a b}
    - {sweep: "0 0 h w w, 0 0 h+gable w .12, 0 0 h+gable+1.4 w .12", smooth: 0, square: 1, paint: b}
    - {lathe: "1.3 0, 1.3 1.2, 0 1.2", smooth: 0, turn: 0 38 0, at: w*.5 0 h+gable*.45, when: cap>.3, paint: c}

toothpaste:
  upright: 0.8
  vary: {l: [12, 17], r: [1.4, 1.9], cap: [0.55, 0.95]}
  colors: {a: white|white|any, b: bright, c: white|any}
  parts:
    - {sweep: "-.7 0 0 .6 .6, 0 0 0 r r, l*.5 0 0 r*1.25 r*.7, l-.8 0 0 r*1.55 .1, l 0 0 r*1.55 .08", smooth: 0, paint: print a b}
    - {lathe: "0 .6, r*cap .6, r*cap*.92 2.7, 0 2.7", smooth: 0, turn: 0 -90 0, paint: c}

spray_bottle:
  vary: {r: [4, 5.5], h: [17, 22], flat: [0.55, 0.9], shoulder: [0.45, 0.65]}
  colors: {a: white|bright|glass, c: white|bright}
  parts:
    - {lathe: "0 0, r*.9 0, r .3, r h*.2, r h*shoulder, 1.7 h*.85, 1.5 h", oval: flat, paint: label a b}
    - {lathe: "1.6 h-.5, 1.6 h+1.3, 1 h+1.5, 1 h+3", smooth: 0, paint: c}
    - {sweep: "-3 0 h+3.2 .9 .5, -1.5 0 h+4 1.3 1.4, 3 0 h+4.4 1.1 1.1, 5 0 h+4.4 .8 .8", square: 0.6, paint: c}
    - {sweep: "5 0 h+4.4 .8, 6.2 0 h+4.4 .7", square: 0.7, paint: b}
    - {sweep: "2.6 0 h+3.6 .6 .4, 3 0 h+1 .6 .3, 4.6 0 h-1.5 .5 .2", square: 0.7, paint: b}
