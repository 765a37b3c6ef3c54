# `halolib build --edition paper`: as many simulations as Han et al. 2015 ran.
n_random: 1000  # random catalogues for each relation
n_mocks: 9  # mock light cones
