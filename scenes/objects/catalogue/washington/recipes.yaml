# The 51 categories of the Washington RGB-D Object Dataset (Lai, Bo, Ren and Fox), under its names.
# A name in place of a recipe is that of the default catalogue. Lengths are in centimetres.
apple: apple
ball: ball
banana: banana
bell_pepper: bell_pepper
bowl: bowl
calculator: calculator
cereal_box: cereal_box
coffee_mug: mug
flashlight: flashlight
food_can: food_can
food_jar: jar
glue_stick: glue_stick
kleenex: tissue_box
lemon: lemon
lightbulb: light_bulb
marker: marker
mushroom: mushroom
orange: orange
peach: peach
pear: pear
pitcher: pitcher
plate: plate
pliers: pliers
potato: potato
scissors: scissors
soda_can: soda_can
stapler: stapler
tomato: tomato
toothpaste: toothpaste

binder:
  upright: 0.95
  vary: {w: [24, 27], l: [28, 30], t: [2.5, 5.5]}
  colors: {a: black|blue|white|any}
  parts:
    - {box: w l .3, paint: a}
    - {box: .3 l t, at: -w/2 0 0, paint: plain|label a white}
    - {box: w l .3, turn: 0 (t-.8)/w*57 0, at: 0 0 t/2+.2, paint: plain|plain|label a white}
    - {box: w-4 l-2 .7, at: 0 0 .3, paint: white}

camera:
  upright: 0.85
  vary: {w: [8.5, 11], d: [2.2, 4], h: [5.4, 7], lens: [0.3, 2.5]}
  colors: {a: steel|black|black|any}
  parts:
    - {sweep: "-w/2 0 h/2 d/2 h/2, w/2 0 h/2 d/2 h/2", square: 0.85, paint: a}
    - {lathe: "h*.38 0, h*.36 lens, h*.25 lens", smooth: 0, turn: 90 0 0, at: w*.1 -d/2 h/2, paint: steel}
    - {lathe: "h*.25 lens, 0 lens-.1", turn: 90 0 0, at: w*.1 -d/2 h/2, paint: black}
    - {box: w*.6 .1 h*.7, at: w*.1 d/2 h*.15, paint: black}
    - {lathe: ".6 0, .6 .3, 0 .3", smooth: 0, at: -w*.3 0 h, paint: steel}

cap:
  roughness: 1
  upright: 1
  vary: {r: [8.2, 9.8], h: [8.5, 12], brim: [6, 8], arch: [0.15, 0.4]}
  colors: {a: black|black|white|blue|tan|any}
  parts:
    - {lathe: "r 0, r h*.45, r*.7 h*.95, 0 h", oval: 0.92, lobes: 6, depth: 0.015, lumpy: 0.07, paint: plain|plain|label|stripes|blush a b}
    - {sweep: "r*.5 0 1 r*.9 .2, r+brim*.6 0 .6 r*.85 .2, r+brim 0 .2 r*.5 .2", dish: -arch, paint: a}
    - {ball: .7 .7 .3, at: 0 0 h, paint: a}

cell_phone:
  upright: 0.9
  vary: {l: [9, 12.5], w: [4.3, 6.4], t: [1, 2], screen: [0.35, 0.85]}
  colors: {a: black|black|steel|any}
  parts:
    - {sweep: "0 0 t/2 w/2-.6 t/2, .7 0 t/2 w/2 t/2, l-.7 0 t/2 w/2 t/2, l 0 t/2 w/2-.6 t/2", square: 0.85, smooth: 0, paint: a}
    - {box: l*screen w*.8 .05, at: l*(.93-screen/2) 0 t, paint: black}
    - {box: l*.07 w*.22 .08, copies: 12, at: l*(.1+.1*(i//3)) w*.27*(i%3-1) t, when: screen<.5, paint: steel}

comb:
  upright: 1
  vary: {l: [11, 15], w: [2.2, 3.6], grip: [0, 9]}
  parts:
    - {sweep: "-grip 0 .3 .9 .3, 0 0 .3 .7 .3, l 0 .3 .6 .25", square: 0.6, paint: a}
    - {box: l/40 w .3, copies: 24, at: l*(i+.5)/24 w/2 .15, paint: a}

dry_battery:
  stretch: false
  upright: 0.5
  vary: {r: [0.8, 1.75], h: [4.9, 6.1]}
  colors: {a: black|black|steel|any, b: gold|orange|red|steel}
  parts:
    - {lathe: "0 0, r 0, r h*.66", smooth: 0, paint: plain|label a white}
    - {lathe: "r h*.66, r h, r*.35 h", smooth: 0, paint: b}
    - {lathe: "r*.35 h, r*.35 h+.2, 0 h+.2", smooth: 0, paint: steel}

food_bag:
  upright: 0.85
  vary: {l: [16, 28], w: [6, 10], t: [2, 4]}
  colors: {a: bright|bright|any}
  parts:
    - {sweep: "0 0 t w .1, l*.07 0 t w .15, l*.3 0 t w*.92 t, l*.7 0 t w*.92 t, l*.93 0 t w .15, l 0 t w .1", lumpy: 0.08, paint: print a b}

food_box:
  vary: {w: [9, 17], d: [3.5, 7], h: [11, 20]}
  colors: {a: bright|red|yellow|blue|white}
  parts:
    - {box: w d h, paint: print a b}

food_cup:
  upright: 0.9
  vary: {r: [3.3, 5], h: [5, 9], foot: [0.68, 1.15]}
  colors: {a: white|white|any, c: steel|any}
  parts:
    - {lathe: "0 0, r*foot 0, r*.93 h-.3, r h-.3, r h", smooth: 0, paint: print a b}
    - {lathe: "r h, 0 h", paint: plain|rim|print c b}

garlic:
  vary: {r: [2.3, 3.2], h: [1.4, 1.8], neck: [0.8, 2]}
  colors: {b: tan|white|purple}
  parts:
    - {lathe: "0 .1, r*.6 0, r*1.1 r*h*.35, r*.85 r*h*.8, .5 r*h, .3 r*h+neck, 0 r*h+neck", lobes: 7, depth: 0.05, lumpy: 0.05, paint: grain white b}

greens:
  upright: 0.9
  vary: {l: [16, 27], w: [2.5, 4.5], fan: [4, 9]}
  colors: {a: green|green|lime, b: lime|white}
  parts:
    - {sweep: "0 0 1 .8 .6, l*.45 0 1.5 .6 .4", copies: 6, turn: 0 -3*(i%3) fan*(i-2.5), paint: b}
    - {sweep: "l*.35 0 1.4 .6 .3, l*.6 0 1.8 w .3, l*.85 0 1.8 w .3, l 0 1.2 .6 .2", dish: 0.3, lumpy: 0.15, copies: 6, turn: 25*(i%2)-12 -4*(i%3) fan*(i-2.5), paint: blush a green}

hand_towel:
  roughness: 1
  upright: 1
  vary: {l: [14, 27], w: [6.5, 10], t: [0.5, 1.1]}
  colors: {a: white|pastel|any}
  parts:
    - {sweep: "0 0 t w t*.6, .8 0 t w t, l*.5 0 t w t, l-.8 0 t w t, l 0 t w t*.6", square: 0.85, lumpy: 0.04, copies: 2, at: .5*i .3*i t*1.7*i, paint: plain|plain|bands|speckle a b}

instant_noodles:
  upright: 0.9
  vary: {l: [12.5, 16], w: [5, 6.3], t: [1.3, 1.9]}
  colors: {a: red|orange|yellow|bright}
  parts:
    - {sweep: "0 0 t w .1, 1.2 0 t w .15, 2.4 0 t w t, l-2.4 0 t w t, l-1.2 0 t w .15, l 0 t w .1", square: 0.7, smooth: 1, lumpy: 0.04, paint: print a b}

keyboard:
  stretch: false
  upright: 1
  vary: {l: [36, 44], w: [13, 18], t: [1.5, 2.8]}
  colors: {a: black|black|white|steel}
  parts:
    - {box: l w t, paint: a}
    - {box: l*.04 w*.12 .7, copies: 100, at: l*.047*(i//5-9.5) w*.15*(i%5-2.3) t, paint: plain|speckle a steel}

lime:
  stretch: false
  upright: 0
  vary: {r: [2.3, 3], long: [1.05, 1.25]}
  colors: {a: green|green|lime}
  parts:
    - {ball: r r r*long, lumpy: 0.03, paint: plain|blush|speckle a lime}
    - {ball: .35, at: 0 0 r*long-.1, paint: a}

notebook:
  upright: 1
  vary: {w: [15, 22], ratio: [1.25, 1.45], t: [0.7, 1.5]}
  parts:
    - {box: w-.3 w*ratio-.3 t, paint: white}
    - {box: w w*ratio .1, at: 0 0 t, paint: plain|plain|label a b}
    - {sweep: "-w/2 -w*ratio/2+.5 t/2 t*.7, -w/2 w*ratio/2-.5 t/2 t*.7", paint: bands black steel}

onion:
  upright: 0.5
  vary: {r: [3.2, 4.5], h: [1.55, 2], neck: [0.5, 1.8]}
  colors: {a: tan|wood|gold|purple|white}
  parts:
    - {lathe: "0 0, r*.55 0, r*1.1 r*h*.4, r*.9 r*h*.82, .7 r*h, .35 r*h+neck, 0 r*h+neck", lumpy: 0.03, paint: grain a wood}

rubber_eraser:
  upright: 0.9
  vary: {l: [4.5, 6.5], w: [2, 2.6], t: [1, 1.4], sleeve: [0, 1]}
  colors: {a: white|pastel, b: blue|black|any}
  parts:
    - {box: l w t, paint: a}
    - {box: l*.7 w+.1 t+.1, at: l*.14 0 -.05, when: sleeve>.5, paint: label b white}

shampoo:
  upright: 0.85
  vary: {r: [3.2, 4.5], h: [15, 21], flat: [0.5, 0.75], shoulder: [0.6, 0.9], cap: [0.45, 0.7]}
  colors: {a: white|any|any}
  parts:
    - {lathe: "0 0, r*.85 0, r*.9 .4, r*1.05 h*.5, r*shoulder h*.95, r*cap h", oval: flat, paint: label a b}
    - {lathe: "r*cap h, r*cap h+2.6, 0 h+2.6", smooth: 0, oval: flat+.2, paint: c}

sponge:
  roughness: 1
  upright: 0.9
  vary: {l: [8.5, 12], w: [6, 7.5], t: [1.6, 3.5], pad: [0, 1]}
  colors: {a: yellow|yellow|bright|pastel, b: green|blue|any}
  parts:
    - {sweep: "0 0 t/2 w/2 t/2, l 0 t/2 w/2 t/2", square: 0.9, paint: speckle a tan}
    - {box: l w .6, at: l/2 0 t, when: pad>.4, paint: b}

toothbrush:
  stretch: false
  upright: 0.8
  vary: {l: [17, 19.5], grip: [0.6, 0.9]}
  colors: {a: white|bright, b: bright}
  parts:
    - {sweep: "0 0 .6 .4 .35, l*.25 0 .6 grip .6, l*.55 0 .8 grip*.9 .55, l*.75 0 .7 .3 .3, l*.87 0 .6 .6 .25, l 0 .6 .55 .25", paint: bands|rim|blush a b}
    - {box: 2.5 1 1.1, at: l-1.5 0 .8, paint: stripes white b}

water_bottle:
  upright: 0.9
  vary: {r: [3.1, 4.4], h: [18, 25], shoulder: [0.65, 0.85], neck: [1.4, 2.8], waist: [0.88, 1]}
  colors: {a: glass|glass|steel|blue|any, c: white|black|any}
  parts:
    - {lathe: "0 0, r*.9 0, r .4, r h*.2, r*waist h*.45, r h*shoulder-1.5, r h*shoulder, neck h*.95, neck h", paint: plain|label a b}
    - {lathe: "neck+.2 h-.6, neck+.2 h+1.2, 0 h+1.2", smooth: 0, paint: c}
