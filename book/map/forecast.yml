items:
- item: Han 7
  status: analogue
  section: Three surveys
  what: The gain from deeper imaging
  function: halolib.lensing.simulate.unlensed_sources
  test: tests/lensing/test_simulate.py::test_kids_like_sources_give_over_three_times_the_signal
errata:
- where: Han 2.2
  kind: ambiguity
  what: The text has the sources' photometric redshifts peak near 0.5. The authors' public scripts use
    $n(z) \propto z^3 e^{-z/0.1}$, which peaks at 0.3.
  choice: We follow the scripts, which give the paper's signal-to-noise ratio.
  test: tests/lensing/test_simulate.py::test_sdss_like_sources_follow_the_paper
