items:
- item: Han Eq. 26
  status: reproduced
  section: Three things that we do not know
  what: The prior of a source's redshift
  function: halolib.lensing.systematics.Systematics
  test: tests/lensing/test_random_catalogues.py::test_each_systematic_biases_the_way_the_paper_finds
- item: Han Eq. 27
  status: reproduced
  section: Three things that we do not know
  what: The prior of a halo's centre
  function: halolib.lensing.simulate.true_lenses
  test: tests/lensing/test_simulate.py::test_true_haloes_scatter_as_the_priors_say
- item: Han Eq. 28
  status: reproduced
  section: Three things that we do not know
  what: The prior of a halo's mass
  function: halolib.lensing.simulate.true_lenses
  test: tests/lensing/test_simulate.py::test_true_haloes_scatter_as_the_priors_say
- item: Han Eq. 29
  status: analogue
  section: Correcting a measurement
  what: A result with its correction
  function: halolib.lensing.likelihood.LensingLikelihood.calibrate
  test: tests/lensing/test_random_catalogues.py::test_random_catalogues_agree_with_whole_simulations
errata:
- where: Han 4.2
  kind: ambiguity
  what: The null model behind the dilution $b$ is not spelled out. With no shear at all, $b$ would be
    1.
  choice: We take the TS of the best fit against the input parameters.
  test: tests/lensing/test_random_catalogues.py::test_no_systematics_no_bias
- where: Han 5.1
  kind: ambiguity
  what: The bias of $-0.32$ for 0.7 dex of scatter may or may not include the redshift errors and centre
    offsets.
  choice: We take it to be for the scatter alone. The rows of Table 1 with all three errors and 0.7 dex
    have $-0.21$ and $-0.22$.
  test: tests/lensing/test_random_catalogues.py::test_each_systematic_biases_the_way_the_paper_finds
