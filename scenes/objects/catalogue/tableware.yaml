# Vessels. Lengths are in centimetres; built_in.py explains the keys.
bottle:
  upright: 0.8
  vary: {r: [2.9, 4], h: [19, 29], shoulder: [0.55, 0.72], neck: [1.2, 1.5], waist: [0.88, 1]}
  colors: {a: green|brown|glass|glass}
  parts:
    - lathe: 0 0, r*.9 0, r .3, r h*.15, r*waist h*.35, r h*shoulder-2, r h*shoulder, neck h*(shoulder+.16), neck h*.95, neck h
      paint: label a b
    - {lathe: "neck+.15 h-1.5, neck+.15 h, 0 h", smooth: 0, paint: c}

bowl:
  roughness: 0.28
  upright: 0.85
  vary: {r: [6, 9.5], h: [4.5, 8.5], foot: [0.35, 0.6], belly: [0.62, 1]}
  colors: {a: white|any}
  parts:
    - lathe: 0 .3, r*foot*.8 .3, r*foot .4, r*belly h*.4, r h
      wall: 0.4
      paint: plain|plain|plain|rim|bands|dots a b
    - {lathe: "r*foot*.85 .6, r*foot*.85 0, r*foot 0, r*foot .9", smooth: 0, paint: a}

flask:
  vary: {r: [3.3, 4.4], h: [20, 28], cup: [4.5, 7], grip: [0, 1]}
  colors: {a: steel|any, b: steel|black|any}
  parts:
    - {lathe: "0 0, r-.3 0, r .3, r h-cup-1.2, r*.85 h-cup", smooth: 0, paint: plain|plain|bands a b}
    - {lathe: "r*.8 h-cup, r*.97 h-cup+.1, r*.93 h-1, r*.75 h, 0 h", smooth: 0, paint: b}
    - {sweep: "r-.2 0 h*.68 .9 .3, r+2.8 0 h*.68 .9 .3, r+2.8 0 h*.28 .9 .3, r-.2 0 h*.28 .9 .3", square: 0.6, when: grip>.6, paint: black}

mug:
  roughness: 0.28
  vary: {r: [3.8, 4.9], h: [8, 11.5], foot: [0.75, 1], belly: [0.95, 1.08], reach: [2.8, 4], grip: [0.55, 0.8]}
  colors: {a: white|any|any}
  parts:
    - lathe: 0 0, r*foot*.85 0, r*foot .1, r*foot*1.01 .8, r*belly h*.5, r h
      wall: 0.4
      paint: plain|plain|bands|dots|label|label|rim a b
    - sweep: r-.3 0 h*.8 grip .45, r+reach 0 h*.9 grip .4, r+reach 0 h*.35 grip .4, r*(foot+belly)/2-.3 0 h*.22 grip .45
      paint: a

plate:
  roughness: 0.28
  upright: 0.85
  vary: {r: [9, 13], h: [1.4, 2.6], well: [0.55, 0.75]}
  colors: {a: white|white|any}
  parts:
    - lathe: 0 0, r*well*.9 0, r*well 0, r*(well+.1) h*.7, r*(well+.14) h*.75, r h
      wall: 0.4
      paint: plain|plain|rim|bands a b

teapot:
  roughness: 0.28
  upright: 0.85
  vary: {r: [6, 8], h: [9, 13], widest: [0.3, 0.55], spout: [4.5, 6.5], bail: [0, 1]}
  colors: {a: white|steel|any|any}
  parts:
    - lathe: 0 0, r*.6 0, r*.7 .2, r*1.12 h*widest, r*.85 h*.85, r*.5 h
      paint: plain|bands|dots a b
    - {lathe: "r*.54 h-.2, r*.5 h+.5, .5 h+1.1, .4 h+1.5, 1.3 h+2.3, 0 h+3", paint: b}
    - {sweep: "r*.8 0 h*.35 1.7, r+spout*.5 0 h*.4 1.2, r+spout*.6 0 h*.85 .8, r+spout 0 h .6", paint: a}
    - {sweep: "-r*.7 0 h*.82 .7 .5, -r-4.5 0 h .7 .5, -r-4.5 0 h*.35 .7 .5, -r*.8 0 h*.22 .7 .5", when: bail<.7, paint: a}
    - {sweep: "-r*.65 0 h*.9 .6 .3, -r*.9 0 h+7 .7 .4, r*.9 0 h+7 .7 .4, r*.65 0 h*.9 .6 .3", when: bail>=.7, paint: black}

vase:
  roughness: 0.28
  upright: 0.85
  vary: {r: [4.5, 7.5], h: [15, 26], widest: [0.25, 0.55], neck: [0.25, 0.5], lip: [0.5, 0.8], ribs: [-0.04, 0.04]}
  parts:
    - lathe: 0 0, r*.55 0, r*.6 .2, r*1.2 h*widest, r*neck h*.75, r*neck h*.88, r*lip h
      wall: 0.35
      lobes: 8
      depth: ribs*(ribs>0)
      paint: plain|bands|dots|stripes|blush a b

wine_glass:
  upright: 0.85
  vary: {r: [3, 4.6], stem: [6, 9.5], bowl: [7.5, 11.5], mouth: [0.72, 0.95], foot: [3.1, 3.9]}
  colors: {a: glass|glass|glass|pastel}
  parts:
    - {lathe: "0 0, foot 0, foot .2, foot*.8 .3, .5 .7, .35 2, .35 stem-1, .9 stem+.3", smooth: 1, paint: a}
    - {lathe: "0 stem, r*.5 stem+.3, r*1.12 stem+bowl*.35, r*mouth stem+bowl", wall: 0.2, paint: a}

pitcher:
  upright: 0.85
  vary: {r: [5.2, 7], h: [16, 23], neck: [0.68, 0.92], reach: [4, 5.5]}
  colors: {a: white|glass|steel|any}
  parts:
    - lathe: 0 0, r*.8 0, r*.88 .3, r*1.08 h*.3, r*neck*.92 h*.78, r*neck h
      wall: 0.35
      paint: plain|plain|bands|rim a b
    - {sweep: "-r*neck+.6 0 h-1.4 2.6 .2, -r*neck-.8 0 h-.3 1.7 .2, -r*neck-2.4 0 h+.1 .4 .2", dish: -0.7, paint: a}
    - {sweep: "r*neck-.4 0 h*.88 1 .5, r+reach 0 h*.98 1 .5, r+reach 0 h*.45 .9 .5, r*.95 0 h*.28 .9 .5", paint: a}

frying_pan:
  upright: 0.85
  vary: {r: [9.5, 13], h: [3.5, 5], l: [14, 18], rise: [1, 4]}
  colors: {a: black|black|steel, b: black|wood|any}
  parts:
    - {lathe: "0 0, r*.7 0, r*.83 0, r*.93 h*.5, r h", wall: 0.3, paint: a}
    - {sweep: "r-.4 0 h*.8 1.1 .2, r+4 0 h+rise*.4 .8 .2", square: 1, paint: steel}
    - {sweep: "r+3 0 h+rise*.3 1 .7, r+l*.7 0 h+rise 1.5 .9, r+l-.5 0 h+rise 1.4 .8, r+l 0 h+rise .6 .4", square: 0.4, paint: b}

saucepan:
  upright: 0.85
  vary: {r: [7, 9.5], h: [7, 11], l: [13, 17], rise: [0, 3], lid: [0, 1]}
  colors: {a: steel|steel|any, b: black|steel|wood}
  parts:
    - {lathe: "0 0, r-1.5 0, r 0, r 1.5, r h-.6, r+.4 h", wall: 0.25, paint: a}
    - {sweep: "r-.1 0 h*.82 1.2 .3, r+3 0 h*.9 .8 .5, r+l*.8 0 h*.9+rise 1.3 .7, r+l 0 h*.9+rise 1 .6", square: 0.4, paint: b}
    - {lathe: "r+.3 h, r*.7 h+1.3, 0 h+1.7", when: lid>.65, paint: a}
    - {lathe: ".7 h+1.5, .7 h+2.6, 2.2 h+3.2, 1.6 h+3.9, 0 h+3.9", when: lid>.65, paint: black}
