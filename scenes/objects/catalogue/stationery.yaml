# Things on a desk. Lengths are in centimetres; built_in.py explains the keys.
marker:
  stretch: false
  upright: 1
  vary: {l: [12, 14.5], r: [0.65, 1.05], cap: [3.8, 5], clip: [0, 1]}
  colors: {a: white|black|steel|any, b: bright|bright|black}
  parts:
    - {lathe: "0 0, r*.8 0, r .6, r l-cap", smooth: 0, turn: 0 90 0, paint: label|rim a b}
    - {lathe: "r l-cap, r*1.15 l-cap, r*1.1 l-1, r*.75 l, 0 l", smooth: 0, turn: 0 90 0, paint: b}
    - {box: cap*.85 .4 .35, at: l-cap*.6 0 r*1.1, when: clip>.3, paint: b}

glue_stick:
  upright: 0.5
  vary: {h: [8, 11.5], r: [1, 1.55], cap: [0.25, 0.38]}
  colors: {a: yellow|white|bright, c: white|black|bright}
  parts:
    - {lathe: "0 0, r 0, r 1.2, r*.85 1.25, r*.85 1.4", smooth: 0, lobes: 6, depth: 0.03, paint: c}
    - {lathe: "r*.85 1.4, r 1.4, r h*(1-cap)", smooth: 0, paint: print a b}
    - {lathe: "r h*(1-cap), r*1.06 h*(1-cap), r*1.04 h-.2, r*.9 h, 0 h", smooth: 0, paint: c}

stapler:
  vary: {l: [11, 17], w: [1.4, 2], open: [4, 5.8], hump: [0.6, 1]}
  colors: {a: black|any}
  parts:
    - {sweep: "0 0 .5 w .5, l-1 0 .5 w*1.1 .5, l 0 .4 w*.8 .35", square: 0.8, smooth: 1, paint: a}
    - {box: 2.8 2*w*.9 2.6, at: 1.5 0 .5, paint: a}
    - {sweep: "1 0 2.1 w*.55 .45, l-1 0 open-1.2 w*.55 .45", square: 1, paint: steel}
    - {sweep: "0 0 2.9 w*.8 .5, l*.3 0 open*.8 w hump, l-1.2 0 open w hump, l-.3 0 open-.2 w*.7 .5", square: 0.6, paint: a}
    - {box: 2.4 w*1.2 .12, at: l-2.2 0 1, paint: steel}

scissors:
  upright: 1
  vary: {blade: [7, 11], loop: [2.2, 3.2], w: [1.3, 1.8], open: [1, 16]}
  colors: {a: black|bright|bright}
  parts:
    - {sweep: "-2.5 0 0 .45 .13, 0 0 0 .8 .13, blade*.6 0 0 .6 .11, blade 0 0 .08 .08", square: 0.8, copies: 2, turn: 0 0 open*(2*i-1), at: 0 0 .26*i, paint: steel}
    - sweep: >-
        -1.5 0 .1 .5 .45, -3.5 0 .1 .45 .45, -3.5-loop*1.9 0 .1 .42 .45, -3.5-loop*2.1 -w*1.9 .1 .42 .45,
        -3.5-loop*.4 -w*2 .1 .42 .45, -3.2 -.3 .1 .42 .45
      copies: 2
      turn: 180*i 0 open*(1-2*i)
      at: 0 0 .2*i
      paint: a
    - {ball: .35 .35 .35, at: 0 0 .13, paint: black}

book:
  upright: 0.85
  vary: {w: [11, 17], ratio: [1.35, 1.55], t: [1.4, 4.2]}
  parts:
    - {box: w-.5 w*ratio-.7 t-.2, at: -.1 0 .1, paint: grain white tan}
    - {box: w w*ratio .22, copies: 2, at: 0 0 i*(t-.22), paint: label|print|label a b}
    - {sweep: "-w/2 -w*ratio/2 t/2 .45 t/2, -w/2 w*ratio/2 t/2 .45 t/2", square: 0.4, paint: a}

tape_roll:
  vary: {r: [2.2, 4], thick: [0.7, 1.9], h: [1.8, 5]}
  colors: {a: tan|brown|steel|black|bright}
  parts:
    - {lathe: "r 0, r+thick 0, r+thick h, r h", smooth: 0, paint: a}
    - {lathe: "r h, r-.25 h, r-.25 0, r 0", smooth: 0, paint: plain|speckle tan white}

calculator:
  upright: 0.85
  vary: {w: [7, 11], l: [12, 16.5], t: [1, 2], rows: [4, 6.99]}
  colors: {a: black|black|steel|any, b: white|steel|pastel, c: bright}
  parts:
    - {sweep: "0 0 t/2 w/2-.4 t/2, .4 0 t/2 w/2 t/2, l-.4 0 t/2 w/2 t/2, l 0 t/2 w/2-.4 t/2", square: 0.95, smooth: 0, paint: a}
    - {box: l*.16 w*.78 .1, at: l*.84 0 t, paint: glass}
    - {box: l*.45/(rows//1) w*.16 .3, copies: 3*(rows//1), at: l*(.12+.64*(i//3)/(rows//1)) w*(.33-.22*(i%3)) t, paint: b}
    - {box: l*.45/(rows//1) w*.16 .3, copies: rows, at: l*(.12+.64*i/(rows//1)) -w*.33 t, paint: c}
