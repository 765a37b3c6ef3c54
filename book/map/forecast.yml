items:
- item: Han 7
  what: The gain from deeper imaging
  function: halolib.lensing.simulate.unlensed_sources
  test: tests/lensing/test_simulate.py::test_thinned_sources_hold_the_same_information
