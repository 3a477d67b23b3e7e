exclude: ['15']
ban: []
pin: []
