# Tools and other household things. Lengths are in centimetres; built_in.py explains the keys.
hammer:
  upright: 1
  vary: {l: [23, 31], r: [1.2, 1.6], head: [4.2, 5.8], claw: [0, 1], grip: [0, 1]}
  colors: {a: wood|wood|bright, b: steel|black}
  parts:
    - {sweep: "0 0 0 r*1.15 r*.85, l*.3 0 0 r*1.05 r*.8, l*.7 0 0 r*.72 r*.6, l+1.2 0 0 r*.85 r*.6", paint: a}
    - {sweep: "-.2 0 0 r*1.3 r, l*.42 0 0 r*1.12 r*.9", when: grip>.5, paint: black}
    - {sweep: "l 1.6 0 1.4 1.2, l -1.6 0 1.4 1.2, l -head*.55 0 .95 .95, l -head*.72 0 1.45 1.45, l -head 0 1.4 1.4", square: 0.4, smooth: 0, paint: b}
    - {sweep: "l 1.2 0 1.2 .55, l head*.75 0 .8 .5, l-2.4 head*1.3 0 .1 .4", square: 0.8, copies: 2, at: 0 0 1.3*i-.65, when: claw>.3, paint: b}
    - {sweep: "l 1.5 0 1.4 1.2, l head 0 .2 1.2", square: 1, when: claw<=.3, paint: b}

screwdriver:
  stretch: false
  upright: 1
  vary: {grip: [8, 11], r: [1.1, 1.7], shaft: [7, 15], waist: [0.6, 0.85]}
  colors: {a: red|yellow|bright|bright}
  parts:
    - lathe: 0 0, r*.9 0, r*1.05 grip*.2, r grip*.6, r*waist grip*.78, r*1.05 grip*.93, r*.5 grip, 0 grip
      turn: 0 90 0
      paint: plain|stripes|bands a black
    - {sweep: "grip-.5 0 0 .32 .32, grip+shaft-1.8 0 0 .32 .32, grip+shaft-1.2 0 0 .48 .22, grip+shaft 0 0 .32 .05", smooth: 0, paint: steel}

pliers:
  upright: 1
  vary: {l: [10, 13], jaw: [3.5, 6.5], tip: [0.15, 0.45], open: [0, 9]}
  colors: {a: red|yellow|bright|bright, b: steel|black}
  parts:
    - {sweep: "-3 -1.1 0 .45 .4, 0 0 0 .9 .5, 1.3 .6 0 .65 .5, jaw tip 0 tip .3", square: 0.8, copies: 2, turn: 180*i 0 open*(1-2*i), paint: b}
    - {sweep: "-2.3 -.9 0 .65 .65, -l*.5 -2.4 0 .62 .7, -l*.85 -2.3 0 .6 .65, -l -2 0 .4 .45", copies: 2, turn: 180*i 0 open*(1-2*i), paint: a}
    - {lathe: "0 -.6, 1.1 -.6, 1.1 .6, 0 .6", smooth: 0, paint: b}

wrench:
  upright: 1
  vary: {l: [12, 21], r: [1, 1.55], t: [0.3, 0.45], ring: [0, 1]}
  colors: {a: steel|steel|steel|black}
  parts:
    - {sweep: "r*.7 0 0 r*.75 t*.7, l/2 0 0 r*.6 t*.7, l-r*.7 0 0 r*.7 t*.7", square: 0.8, paint: a}
    - sweep: -r*1.7 r*.95 0 r*.15 t, -r*.2 r*1.3 0 r*.5 t, r*1.15 r*.6 0 r*.55 t, r*1.15 -r*.6 0 r*.55 t, -r*.2 -r*1.3 0 r*.5 t, -r*1.7 -r*.95 0 r*.15 t
      square: 1
      copies: 1+(ring<.4)
      turn: 0 0 15+180*i
      at: l*i 0 0
      paint: a
    - {lathe: "r*.75 -t, r*1.25 -t, r*1.25 t*1.4, r*.75 t*1.4, r*.75 -t", smooth: 0, at: l+r*.3 0 0, when: ring>=.4, paint: a}

flashlight:
  stretch: false
  upright: 0.8
  vary: {l: [12, 20], r: [1.3, 2], head: [1.35, 1.8], neck: [0.68, 0.8]}
  colors: {a: black|steel|bright, b: black|steel|any}
  parts:
    - {lathe: "0 0, r*1.06 0, r*1.06 1.5, r 1.6, r l*neck", smooth: 0, turn: 0 90 0, paint: plain|bands a black}
    - {lathe: "r l*neck, r*head l*(neck+.12), r*head l, r*head-.3 l, r*head-.3 l-.3", smooth: 0, turn: 0 90 0, paint: b}
    - {lathe: "r*head-.3 l-.3, 0 l-.8", turn: 0 90 0, paint: white}
    - {ball: .9 .55 .4, at: l*neck-1.8 0 r, paint: c}

paintbrush:
  upright: 1
  vary: {w: [1.5, 3.6], l: [11, 15], hair: [4, 6], t: [0.5, 0.85]}
  colors: {a: wood|wood|bright, b: black|tan|white}
  parts:
    - {sweep: "-l 0 0 .4 .3, -l*.8 0 0 1.15 .6, -l*.35 0 0 .6 .5, -2 0 0 .7 .5, -1.3 0 0 w t, 0 0 0 w t", square: 0.5, paint: a}
    - {sweep: "-.1 0 0 w+.05 t+.05, 3 0 0 w+.05 t+.05", square: 0.85, paint: steel}
    - {sweep: "3 0 0 w t, 3+hair*.6 0 0 w*1.08 t, 3+hair 0 0 w*1.08 t*.35", square: 0.8, paint: grain b brown}

light_bulb:
  upright: 0
  vary: {r: [2.3, 3.5], h: [8.5, 12], base: [0.9, 1.35]}
  colors: {a: white|white|glass}
  parts:
    - lathe: base 2.4, base*1.1 3.2, r*.62 h-r*1.85, r*1.06 h-r*1.2, r*.98 h-r*.5, r*.45 h, 0 h
      paint: a
    - lathe: 0 0, .4 0, base*.85 .7, base .9, base*.88 1.1, base 1.35, base*.88 1.6, base 1.85, base*.88 2.1, base 2.45
      smooth: 0
      paint: bands steel black

ball:
  stretch: false
  upright: 0
  vary: {size: [0, 1], long: [-2, 1]}
  colors: {a: bright|bright|white|brown, b: any|white|black}
  parts:
    - {ball: 2.3*2.8**size 2.3*2.8**size 2.3*2.8**size*(1+(long>0)*(.25+.2*long)), lumpy: 0.02, paint: stripes|seams|seams|bands|dots|dots a b}
