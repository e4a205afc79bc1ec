package stats

const CrowdedPeriod = crowdedPeriod
