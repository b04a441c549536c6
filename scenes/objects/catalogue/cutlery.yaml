# Cutlery and utensils. Lengths are in centimetres; built_in.py explains the keys.
fork:
  upright: 0.75
  vary: {l: [10, 13.5], w: [1.15, 1.5], tine: [4, 5.2], end: [0.7, 1.15], grip: [0, 1], tines: [3.7, 4.99]}
  colors: {a: steel|steel|steel|any, b: wood|any}
  parts:
    - sweep: -l 0 .3 end*.6 .14, -l+.7 0 .4 end .16, -l*.35 0 1.4 .45 .16, -1 0 1.6 .33 .16, .8 0 .6 w .14, 2.6 0 .15 w .12
      square: 0.8
      paint: a
    - {sweep: "2.2 0 .2 .2 .12, 2.4+tine*.4 0 .1 .19 .12, 2.4+tine 0 1.1 .1 .08", square: 0.8, copies: tines, at: 0 (w-.2)*(2*i/(tines//1-1)-1) 0, paint: a}
    - {sweep: "-l-.2 0 .4 end*.7 .4, -l+.7 0 .5 end .5, -l*.3 0 1.45 .6 .45", square: 0.4, when: grip>.6, paint: b}

knife:
  upright: 0.8
  vary: {blade: [10, 19], w: [0.095, 0.125], l: [9.5, 12], t: [0.55, 0.95]}
  colors: {a: black|black|wood|steel|any}
  parts:
    - sweep: 0 -blade*w .5 blade*w .12, blade*.55 -blade*w .5 blade*w*.97 .11, blade*.85 -blade*w*.7 .5 blade*w*.65 .08, blade -.2 .5 .05 .05
      square: 0.7
      paint: steel
    - {sweep: "-l -1.1 .5 .8 t*.7, -l+.6 -1.1 .5 1.25 t, -l*.6 -.9 .5 .95 t, -1 -.95 .5 1 t*.9, .2 -.95 .5 1 t*.7", square: 0.5, paint: a}

spoon:
  upright: 0.75
  vary: {l: [9.5, 14], w: [1.7, 2.5], head: [5, 7], end: [0.7, 1.15], grip: [0, 1]}
  colors: {a: steel|steel|steel|wood|any, b: wood|any}
  parts:
    - {sweep: "-l 0 .3 end*.6 .14, -l+.7 0 .4 end .16, -l*.35 0 1.5 .45 .16, -.8 0 1.8 .33 .16, .5 0 1.1 .5 .14", square: 0.8, paint: a}
    - {sweep: "0 0 1.3 .3 .1, head*.1 0 1.25 w*.8 .11, head*.42 0 1.15 w*1.1 .11, head*.88 0 1.2 w*.72 .11, head 0 1.25 .2 .08", dish: 0.48, paint: a}
    - {sweep: "-l-.2 0 .4 end*.7 .4, -l+.7 0 .5 end .5, -l*.3 0 1.5 .6 .45", square: 0.4, when: grip>.6, paint: b}

ladle:
  upright: 0.6
  vary: {r: [3.6, 5], l: [20, 27], rise: [3, 8], deep: [0.7, 0.95]}
  colors: {a: steel|steel|black|any, b: black|wood|steel|any}
  parts:
    - {lathe: "0 0, r*.55 0, r*.95 r*deep*.45, r r*deep", wall: 0.2, paint: a}
    - {sweep: "r-.1 0 r*deep-.3 .7 .15, r+2 0 r*deep+rise*.5 .55 .2, r+l*.65 0 r*deep+rise*.9 .6 .2", square: 0.8, paint: a}
    - {sweep: "r+l*.55 0 r*deep+rise*.83 .8 .45, r+l-.6 0 r*deep+rise 1.2 .55, r+l 0 r*deep+rise .6 .3", square: 0.4, paint: b}

spatula:
  upright: 0.75
  vary: {w: [3.2, 4.5], head: [8, 11], l: [18, 24], slats: [3, 5.99], slotted: [0, 1]}
  colors: {a: black|steel|wood|any, b: black|wood|any}
  parts:
    - {box: head 2*w .25, at: head/2 0 0, when: slotted<.3, paint: a}
    - {box: head 1.3*w/(slats//1) .25, copies: slats, at: head/2 w*(1-.65/(slats//1))*(2*i/(slats//1-1)-1) 0, paint: a}
    - {box: 2 2*w .25, copies: 2, at: 1+i*(head-2) 0 0, paint: a}
    - {sweep: ".2 0 .12 w*.8 .13, -1.5 0 .6 .8 .15, -4 0 2.4 .6 .2, -l*.55 0 2.2 .6 .2", square: 0.8, paint: a}
    - {sweep: "-l*.45 0 2.2 .8 .5, -l+.6 0 1.2 1.3 .65, -l 0 1.15 .7 .3", square: 0.4, paint: b}

rolling_pin:
  stretch: false
  upright: 1
  vary: {r: [2.3, 3.3], l: [9.5, 13], grip: [7, 9.5], knob: [1.1, 1.5]}
  colors: {a: wood|wood|wood|white|pastel, b: wood|wood|any}
  parts:
    - {lathe: "0 -l, r-.4 -l, r -l+.4, r l-.4, r-.4 l, 0 l", smooth: 0, turn: 0 90 0, paint: grain a brown}
    - {lathe: ".8 l, .7 l+1, knob*1.15 l+grip*.6, knob l+grip, 0 l+grip", copies: 2, turn: 0 90+180*i 0, paint: b}
