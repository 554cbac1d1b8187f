points: [{x: 2, code: '007'}, {x: 3, code: 'NO'}, {x: -1}]
